"""`ado offload`: should this part of a CPU program go to a GPU?"""
