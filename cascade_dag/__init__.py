"""cascade-dag."""
