"""What any service needs: the database, the worker, the outbox, access, and bases for models, the admin and the API."""
