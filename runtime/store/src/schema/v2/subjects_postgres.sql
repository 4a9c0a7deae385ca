-- PostgreSQL reads no JSON that has an escaped NUL anywhere, as an agent's params may.
UPDATE proposals SET subject = coalesce((
    SELECT left((attributes ->> 'jwt_subject') || ' ' || (attributes ->> 'jwt_issuer'), 500)
    FROM (SELECT replace(intent, '\u0000', '\u0020')::json #> '{agent,attributes}' AS attributes) AS agent
), '') WHERE intent LIKE '%"jwt_subject"%';
