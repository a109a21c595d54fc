"""What runs on the user's machine, beside a coding client."""
