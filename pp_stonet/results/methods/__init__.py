"""The methods of `Fit`, with a file for each kind of question."""
