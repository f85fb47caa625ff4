"""The emulator runner: check and count a CUDA variant on the CPU, and model its time on a device."""
