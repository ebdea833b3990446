"""What every stage stands on: contracts, types, the loop, random streams and the back ends."""
