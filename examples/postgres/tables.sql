-- Prints one JSON object. Its `relations` lists every table, view and index, so a new one is a change too.
-- The agent can make functions in `public`, and none of those may stand in for a built-in one here.
SET search_path = pg_catalog;

SELECT json_build_object(
    'customers', (SELECT coalesce(json_agg(customers), '[]') FROM public.customers),
    'orders', (SELECT coalesce(json_agg(orders), '[]') FROM public.orders),
    'relations', (SELECT json_agg(relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace),
    'functions', (SELECT coalesce(json_agg(proname), '[]') FROM pg_proc WHERE pronamespace = 'public'::regnamespace)
);
