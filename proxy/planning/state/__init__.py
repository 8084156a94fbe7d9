"""What planning keeps in the store. docs/architecture.md lists the keys and their formats."""
