"""Games read from a screen or a socket, and play at the keyboard."""
