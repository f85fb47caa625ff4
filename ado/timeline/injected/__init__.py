"""What runs inside the program that `ado profile` records. It imports nothing of ado."""
