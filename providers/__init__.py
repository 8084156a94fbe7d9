"""What a provider is: dialects, the prompt model, profiles, prices, usage and errors. No I/O."""
