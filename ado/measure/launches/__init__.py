"""What the `cuda` and `emulator` runners share: all that comes before a launch. Start at `prepare`."""
