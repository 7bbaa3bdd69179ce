"""What a BIDS dataset holds: runs, the stories played in them, and their transcripts."""
