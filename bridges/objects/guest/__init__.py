"""What runs in the user's Python. It needs only the standard library, and Python 3.10."""
