"""From files and other containers to pandas frames, and what their cells hold."""
