"""What is mapped of each wall, and what is missing: for the live graph and the page."""
