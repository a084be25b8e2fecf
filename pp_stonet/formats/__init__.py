"""What only the files of earlier releases need."""
