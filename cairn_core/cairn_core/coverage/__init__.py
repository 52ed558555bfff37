"""What is mapped of each wall, and what is missing: for the live graph, the page and the export's report."""
