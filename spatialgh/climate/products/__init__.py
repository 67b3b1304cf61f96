"""What is computed from a station fit: climatologies, changes, scores and exports."""
