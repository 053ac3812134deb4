"""What differs between naming classes and matching identities, as one object each."""
