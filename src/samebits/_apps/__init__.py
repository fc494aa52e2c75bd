"""Programs that are built on samebits: the command line, the demo, and quantum Monte Carlo."""
