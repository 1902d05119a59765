"""What runs in the measured process. It imports little, since all of that is measured too."""
