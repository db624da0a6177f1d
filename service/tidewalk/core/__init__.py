"""What both engines are built from: kernels, lists, ids and stored state."""
