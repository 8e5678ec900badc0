"""The machine: its files, hardware, threads, terminal and network."""
