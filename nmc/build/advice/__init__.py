"""What to change about a build, and what that is expected to gain."""
