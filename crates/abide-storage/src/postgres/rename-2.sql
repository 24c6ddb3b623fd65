-- The new record of a renamed conversation arrives among the new conversations, and takes the place of its old one.

CREATE FUNCTION replace_conversation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM conversations WHERE (tree, number) = (NEW.tree, NEW.number);
    RETURN NEW;
END $$;

CREATE TRIGGER renaming BEFORE INSERT ON conversations
FOR EACH ROW WHEN (NEW.name IS NOT NULL) EXECUTE FUNCTION replace_conversation();
