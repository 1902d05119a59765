"""Tools that work on the files of one folder, and a shell that starts there."""
