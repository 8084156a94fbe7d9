"""What an answered call lost to a miss, what it could still have saved, and by which remedy."""
