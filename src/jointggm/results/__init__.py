"""What a fit or a comparison gives, and how that is saved and exported."""
