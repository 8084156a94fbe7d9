"""What each model on each kind of upstream can do, and what it costs."""
