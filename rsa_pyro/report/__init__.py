"""Results for people to read: terminal output, HTML pages and the folder that holds them."""
