"""What a trained agent does: its episodes, the inputs that it depends on, and a tree that imitates it."""
