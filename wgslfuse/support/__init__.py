"""What any program needs: errors, files, settings and memory."""
