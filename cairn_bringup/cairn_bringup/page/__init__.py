"""The pilot's page, for a flight or a finished scan. See docs/page.md."""

HOST, PORT = "127.0.0.1", 8642
