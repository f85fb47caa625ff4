"""What passes between ado and a Python function: arrays of its own library, and the inputs that it makes."""
