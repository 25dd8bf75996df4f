"""What previews and explanations share: a bounded run of one trigger through the real engine."""
