"""How the kernels' parameters are chosen and tuned. Nothing here imports a kernel."""
