"""One module for each part of the admin. The site imports them all."""
