UPDATE proposals SET subject = coalesce(substr(
    (intent ->> '$.agent.attributes.jwt_subject') || ' ' || (intent ->> '$.agent.attributes.jwt_issuer'), 1, 500
), '') WHERE intent LIKE '%"jwt_subject"%' AND json_valid(intent);
