"""Text files and tables as people save them. Every reader of user input starts here."""
