"""Root causes. A check finds a symptom, and asks these modules why it happened."""
