"""Events in bulk, for the admin and the API alike: searched, exported and followed live."""
