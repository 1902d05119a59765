"""What decides: the session, its subscribers and their supervisor. No HTTP and no SQL."""
