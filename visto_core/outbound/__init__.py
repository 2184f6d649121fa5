"""Every request to another host leaves through here, with a deadline and a cap on the answer."""
