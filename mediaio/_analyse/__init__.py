"""What is found by going through a whole file: its shots and its subtitles."""
