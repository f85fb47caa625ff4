"""Check and measure a job on the CPU, a GPU or the emulator."""
