"""What a story's words give each volume: [volume, ...] arrays, with no files and no brain data."""
