"""The pydantic model of each kind of document. The models check the specs, and the JSON Schemas are made from them."""
