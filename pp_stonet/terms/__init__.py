"""The terms of a model. Each is one file that parses, encodes, samples, labels and saves itself."""
