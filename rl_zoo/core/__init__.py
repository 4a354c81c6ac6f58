"""What every other package needs: errors, files, the console, processes, and saving live objects."""
