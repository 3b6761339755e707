"""What the hub adds to Kueue's API: its own kinds, Liqo's, and the settings that live in annotations."""
