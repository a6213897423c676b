"""What all stages of one run share: where it writes, what it may take over, and how it fails or is cancelled."""
