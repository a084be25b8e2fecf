"""Running array code: compiling, batches of rows, loops, devices, checkpoints and folds."""
